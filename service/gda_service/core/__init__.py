"""The mathematics: statistics, covariance structures, estimation and scoring."""
