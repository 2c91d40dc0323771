"""Drawing boxes and painting masks in the workbench, without the page."""
