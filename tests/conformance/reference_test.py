"""The reference shares no code with the plugins that it judges, and so none of their bugs."""

import os
import unittest

from programs import run


class ReferenceTest(unittest.TestCase):
    def test_it_has_no_symbol_of_the_sdk(self):
        # Defined symbols count too: an inline function of the SDK would be one.
        listing = run(os.environ["TENON_TEST_NM"], "-C", os.environ["TENON_TEST_REFERENCE"])
        self.assertIn("reference::evaluate", listing.stdout, listing.stderr)
        self.assertEqual([line for line in listing.stdout.splitlines() if "tenon::sdk" in line], [])
