"""What ruld is compared with. Each is a program that takes the broker's port."""
