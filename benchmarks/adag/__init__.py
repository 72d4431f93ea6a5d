"""ADAG against regressions and optimisers, and under the shifts that its critics ask about."""
