"""A synthetic Atlassian site, served over the Delta Sharing protocol on loopback."""
