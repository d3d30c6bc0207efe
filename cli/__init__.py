"""The commands. They parse, call and print, and import pvcap on use so that --help is quick."""
