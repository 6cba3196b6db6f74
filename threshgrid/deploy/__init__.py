"""From a finished study to decisions on new rows."""
