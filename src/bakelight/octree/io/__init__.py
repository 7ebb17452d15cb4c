"""The files of svox and volrend."""
