"""Using a model on unlabelled images: labelling them, sorting them, choosing some to label."""
