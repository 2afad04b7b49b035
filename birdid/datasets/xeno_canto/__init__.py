"""Building a training set from Xeno-canto."""
