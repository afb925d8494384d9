"""Finding typed addresses in an address file, offline."""

from geoknn.addresses.book import AddressBook, Located
from geoknn.addresses.columns import address_columns

__all__ = ["AddressBook", "Located", "address_columns"]
