# Takes webhooks on a port, and notes each in hooks.log as a line of JSON.
# It answers with the status in hooks.status, under /mute not at all, and under /limited as a busy Slack.
# Under /inventory it gives hosts.ini.
use strict;
use warnings;
use Digest::SHA qw(hmac_sha256);
use IO::Socket::INET;
use MIME::Base64 qw(encode_base64);

my ($port, $secret) = @ARGV;
my $server = IO::Socket::INET->new(LocalPort => $port, Listen => 64) or die "$!";
my @ignored;
$SIG{PIPE} = 'IGNORE';
while (my $client = $server->accept) {
    my ($path) = (<$client> // '') =~ m{^(?:GET|POST) (\S+)} or next;
    if ($path =~ m{^/mute}) { push @ignored, $client; next }
    my %header = ('webhook-id' => '', 'webhook-timestamp' => 0, 'webhook-signature' => '', 'x-team' => '');
    while ((<$client> // '') =~ /^([\w-]+): (.*)\r$/) { $header{lc $1} = $2 }
    my ($body, $length) = ('null', $header{'content-length'});
    next if $length && read($client, $body, $length) != $length;

    my $signature = hmac_sha256("$header{'webhook-id'}.$header{'webhook-timestamp'}.$body", $secret);
    my $is_fresh = abs(time - $header{'webhook-timestamp'}) < 300;
    my $signed = $is_fresh && $header{'webhook-signature'} eq 'v1,' . encode_base64($signature, '') ? 'true' : 'false';
    my $status = `cat hooks.status 2>/dev/null` || 200;
    open my $log, '>>', 'hooks.log' or die "$!";
    print $log qq({"path": "$path", "status": $status, "signed": $signed, "team": "$header{'x-team'}", "body": $body}\n);
    close $log;
    if ($path eq '/inventory') {
        my $hosts = `cat hosts.ini`;
        print $client "HTTP/1.1 $status Noted\r\nContent-Length: ${\ length $hosts}\r\n\r\n$hosts";
        next;
    }
    if ($path eq '/limited') {
        print $client "HTTP/1.1 429 Busy\r\nRetry-After: 600\r\nContent-Length: 12\r\n\r\nrate_limited";
        next;
    }
    print $client "HTTP/1.1 $status Noted\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
}
