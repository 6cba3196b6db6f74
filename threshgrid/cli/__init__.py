"""The command line. Each command imports what is slow when called, to keep --help quick."""
