"""One reader per file format, and model files. Nothing here touches a device."""
