"""Label sets with guaranteed coverage, by split conformal prediction."""
