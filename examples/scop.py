"""Builds the 54 data sets of the SCOP 1.53 benchmark for remote homology (Liao and Noble, 2003).

    python examples/scop.py scop.1.53.1e-25.fasta all_seq_fam_membership.txt

The two files are not ours to ship. Their authors offer them at
https://noble.gs.washington.edu/proj/svm-pairwise/. Each family's table goes to examples/scop, where the study
scop.toml reads it.
"""

import argparse
from pathlib import Path

import pandas as pd

# What each code of the membership file stands for. A sequence with the code 0 takes no part.
ROLES = pd.DataFrame(
    {"part": ["train", "train", "test", "test"], "homologue": [1, 0, 1, 0]}, index=[1, 2, 3, 4]
)


def read_sequences(fasta: Path) -> pd.Series:
    entries = (entry.splitlines() for entry in f"\n{fasta.read_text()}".split("\n>")[1:])
    return pd.Series({title.split()[0]: "".join(lines) for title, *lines in entries}, name="sequence")


def write_families(fasta: Path, membership: Path, out: Path) -> None:
    sequences, codes = read_sequences(fasta), pd.read_csv(membership, sep=r"\s+", index_col=0)
    out.mkdir(parents=True, exist_ok=True)
    for family, roles in codes.items():
        roles = roles[roles > 0]
        table = ROLES.loc[roles].set_axis(roles.index).assign(sequence=sequences.loc[roles.index])
        table.to_csv(out / f"family-{str(family).replace('.', '-')}.csv", index_label="domain")
    print(f"Wrote {len(codes.columns)} data sets to {out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("fasta", type=Path, help="the sequences")
    parser.add_argument("membership", type=Path, help="each sequence's role in each family's experiment")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("scop"))
    write_families(**vars(parser.parse_args()))
