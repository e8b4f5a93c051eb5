"""The detectors behind `findings`: pure functions over a series' columns, one file a job."""
