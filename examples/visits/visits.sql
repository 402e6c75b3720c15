-- For StarRocks. Rows with the same user and time merge, and their bytes add up.
CREATE TABLE IF NOT EXISTS visits (
    `userid`      int,
    `time`        varchar(20),
    `_time`       datetime REPLACE,
    `remote_user` varchar(50) REPLACE,
    `ip`          varchar(50) REPLACE,
    `request`     varchar(50) REPLACE,
    `status`      varchar(50) REPLACE,
    `bytes`       int SUM,
    `referrer`    varchar(50) REPLACE,
    `agent`       varchar(200) REPLACE
)
AGGREGATE KEY (`userid`, `time`)
DISTRIBUTED BY HASH (`userid`) BUCKETS 1
PROPERTIES ("replication_num" = "1");
