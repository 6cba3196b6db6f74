#!/usr/bin/env bash
# Runs a study on SLURM:  sbatch [options of sbatch] launch.sh [arguments of threshgrid run]
#
# This small job is only the driver. It submits the worker jobs, which take its partition, account,
# QOS, constraint and reservation unless the study or the arguments name others. With no study named,
# it runs `paper`. Where jobs may not submit jobs, run it on a login node:  bash launch.sh [arguments]
#
#SBATCH --job-name=threshgrid
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=4:00:00
#SBATCH --output=threshgrid-%j.log
#
# Two minutes before its time is up, the driver requeues itself and goes on in the same log.
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# If your Python needs `module load`, put that here. Worker jobs inherit the result.

trap '' USR1  # it would end the job before threshgrid is ready for it

# Under sbatch, $0 is a copy in SLURM's spool, and only SLURM knows where the original is.
script=$0
if [[ -n ${SLURM_JOB_ID:-} ]]; then
    script=$(env -u SLURM_CLUSTERS scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=//p')
fi
project=$(dirname "${script%%launch.sh*}launch.sh")/..

export THRESHGRID_STUDY=paper
for threshgrid in "${SLURM_SUBMIT_DIR:-.}/.venv/bin/threshgrid" "$project/.venv/bin/threshgrid" threshgrid; do
    if command -v "$threshgrid" >/dev/null; then
        exec "$threshgrid" run --slurm "$@"  # exec, so that SLURM's signals reach it
    fi
done

cat >&2 <<'END'
Error: threshgrid is neither in .venv nor in the active environment. On the login node, either
activate the environment that has it, or install it in the project's folder:
    python3 -m venv .venv && .venv/bin/pip install .
Then submit this script again.
END
exit 2
