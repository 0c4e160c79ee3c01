"""Where each photo was taken from: features, matches, bundle adjustment and georeferencing."""
