"""The results of least-squares searches and enumerations, which make fits and averages."""
