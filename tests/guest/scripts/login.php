<?php
function keep($secret) {
    return str_repeat('-', 300) . $secret; // kept
}

function drop($secret) {
    return strlen(str_repeat('-', 1400) . $secret); // dropped
}

$secret = fread(STDIN, 16);
$kept = keep($secret);
drop($secret);
