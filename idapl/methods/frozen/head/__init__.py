"""IDAPLHead: class names as a prior, and a residual that is fitted in closed form."""
