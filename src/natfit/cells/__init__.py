"""What text cells mean: numbers, dates, levels and gaps, alike in a file and in a frame."""
