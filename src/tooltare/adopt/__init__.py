"""Load any config; import, install, launch and undo."""
