"""One module for each command. Each imports what is slow only once it is called, to keep --help quick."""
