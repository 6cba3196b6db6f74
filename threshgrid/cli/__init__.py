"""The command line, one module a command. Each imports what is slow when called, to keep --help quick."""
