"""Topic models over graphs: the GTRF of Li et al. (2014), and its per-edge extension."""
