"""The papers' own backprop designs. Each runs on either family of devices."""
