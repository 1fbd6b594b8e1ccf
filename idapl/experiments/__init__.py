"""The papers' protocols, sweeps over machines, and reports."""
