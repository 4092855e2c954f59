"""Logged transitions in (`davf.data.importing`); values, episodes and graphs out (`export`)."""
