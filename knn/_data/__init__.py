"""Arrays, frames and labels into numbers: kinds, spelling, missing cells and scaling."""
