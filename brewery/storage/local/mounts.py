"""On which file systems several hosts may write parts of one file."""

_ON_ONE_HOST = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
SSHFS = "fuse.sshfs"
TAKE_SEVERAL_WRITERS = (*_ON_ONE_HOST, SSHFS)
"""Those with a single cache, and the network file systems on which this is tested. NFS and SMB are not among them."""
