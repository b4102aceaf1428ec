"""Hough forests (Gall and Lempitsky, 2009): trees of image patches that vote for where an object is."""
