"""Many least-squares problems with the same terms, searched together."""
