"""`report.html` and `predictions.csv`: what an evaluation found, for a person to look through."""
