"""Singer tap that keeps an exact copy of an Atlassian Data Lake share."""
