"""Tests of differences between group lines, with pooled or separate variances."""
