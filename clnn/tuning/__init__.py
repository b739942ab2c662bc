"""Find the settings that suit a device: `trials` has the work, and `search` the method."""
