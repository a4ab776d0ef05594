"""Arrays only: resampling, delays, folds, ridge and statistics."""
