"""Keeps a trained model right from night to night, and adds the amounts to its chances."""
