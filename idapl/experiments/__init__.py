"""Single runs, the papers' protocols, sweeps over machines, and reports."""
