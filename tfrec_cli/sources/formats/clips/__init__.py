"""Clips: videos, folders of frames, and tables that name parts of videos."""
