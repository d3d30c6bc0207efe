"""What a scan holds: its storeys, and each object with its size, colour and support."""

from pvcap.inventory.fitting import FittedBox
from pvcap.inventory.listing import Inventory, InventoryItem, take_inventory
from pvcap.inventory.rooms import Storey

__all__ = ["FittedBox", "Inventory", "InventoryItem", "Storey", "take_inventory"]
