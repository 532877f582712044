//! Keys, signatures and whom a site trusts.
