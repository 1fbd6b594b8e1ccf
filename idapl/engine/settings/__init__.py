"""From recipes, files and a command line to the settings in effect."""
