"""The valuation's tuned numbers, chosen on validation sales of several markets."""

# The median of a squared standard normal variable.
MEDIAN_CHI_SQUARE = 0.45

# Comparables
N_COMPARABLES = 32  # More gain under 0.5% of the error.
N_NEAREST = 12  # Of those, the nearest on the ground; the rest are the most alike.
N_AROUND = 60  # Nearest sales that describe a home's neighbourhood to the residual model.
N_SETTING = 15  # Nearest sales whose prices say how dear a neighbourhood is.
SEARCH_COLUMNS = 12  # Attributes that the search for alike sales uses, the weightiest first.

# Covariance
MAX_SIMILARITY_ATTRIBUTES = 20
STEPS_PER_ROUND = (12, 25)  # Of descent. Fewer for few sales, which would be seen over and over.
SALES_PER_STEP = 100  # Between those bounds, one step for this many sales.
LEARNING_RATE = 0.14
# For each parameter: its share of the learning rate, and the precision of its prior.
PACE_AND_PRIOR = {
    "scales": (1, 4),
    "stretch": (2, 1),
    "sill": (1, 2),
    "stretch_by_setting": (0.4, 16),
    "sill_by_setting": (0.3, 16),
    "noise": (1, 2),
    "noise_by_driver": (0.2, 80),
    "noise_by_residual": (0.7, 8),
    "own_noise": (0.5, 8),
    "pooling": (1, 4),
}
