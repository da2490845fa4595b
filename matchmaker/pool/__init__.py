"""A pool in virtual time: startds, schedds and a negotiator joined by an event loop."""
