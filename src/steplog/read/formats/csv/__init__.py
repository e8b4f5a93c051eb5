"""CSV files: from Lightning, Keras, Ultralytics, Stable-Baselines3, Ray Tune or a spreadsheet."""
