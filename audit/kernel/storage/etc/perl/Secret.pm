# Hands a secret from standard input to a system call. Only the kernel touches the bytes, and the
# buffer is wiped at exit, so every copy that a scenario finds is the kernel's own.
package Secret;
use strict;
use Exporter 'import';
our @EXPORT = qw(call receive scratch);

my %number = (
    read => 0, write => 1, mmap => 9, ioctl => 16, socket => 41, accept => 43, sendmsg => 46,
    bind => 49, setsockopt => 54, close => 3, mount => 165, add_key => 248, keyctl => 250,
    move_mount => 429, fsopen => 430, fsconfig => 431, fsmount => 432,
);
my $size = 8192;
my @buffers;

# A string is passed by its address. Dies if the call fails.
sub call {
    my ($name, @arguments) = @_;
    my $result = syscall $number{$name}, @arguments;
    die "$name: $!\n" if $result == -1;
    return $result;
}

# The address of zeroed memory that is wiped at exit.
sub scratch {
    push @buffers, call mmap => 0, $size, 3, 0x22, -1, 0;
    return $buffers[-1];
}

sub poke {
    my ($address, $bytes) = @_;
    pipe my $out, my $in or die "pipe: $!\n";
    syswrite $in, $bytes;
    close $in;
    return call read => fileno $out, $address, length $bytes;
}

# The address and the length of standard input, with public bytes before and after it.
sub receive {
    my ($before, $after) = @_;
    my $address = scratch;
    my $length = poke $address, $before // '';
    while (my $more = call read => 0, $address + $length, $size - $length) {
        $length += $more;
    }
    return $address, $length + poke $address + $length, $after // '';
}

END {
    open my $zeros, '<', '/dev/zero' or die "/dev/zero: $!\n";
    call read => fileno $zeros, $_, $size for @buffers;
}

1;
