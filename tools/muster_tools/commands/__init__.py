"""One module for each subcommand, holding its `command`. A module is imported only when it is used."""
