"""The methods, one a file. Each owns its mathematics and knows no loop, file or framework."""
