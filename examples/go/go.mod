module pagelens

go 1.19
