-- Customers and orders, for a SQL Server database that has CDC on. Safe to run again.

IF OBJECT_ID('dbo.Customers') IS NULL
BEGIN
    CREATE TABLE dbo.Customers (
        id       int           NOT NULL PRIMARY KEY,
        name     nvarchar(100) NOT NULL,
        surname  nvarchar(100) NOT NULL,
        username nvarchar(50)  NOT NULL,
        city     nvarchar(100) NULL,
        country  nvarchar(100) NULL
    );
    INSERT INTO dbo.Customers (id, name, surname, username, city, country) VALUES
        (1, N'Ada', N'Byron', N'ada', N'London', N'United Kingdom'),
        (2, N'Emmy', N'Noether', N'emmy', N'Erlangen', N'Germany'),
        (3, N'Srinivasa', N'Ramanujan', N'srinivasa', N'Kumbakonam', N'India'),
        (4, N'Sofya', N'Kovalevskaya', N'sofya', N'Stockholm', N'Sweden'),
        (5, N'Leonhard', N'Euler', N'leonhard', N'Basel', N'Switzerland'),
        (6, N'Grace', N'Hopper', N'grace', N'Arlington', N'United States');
END
GO

IF OBJECT_ID('dbo.Orders') IS NULL
BEGIN
    CREATE TABLE dbo.Orders (
        id         int NOT NULL PRIMARY KEY,
        customerid int NOT NULL,
        itemid     int NOT NULL,
        quantity   int NOT NULL
    );
    INSERT INTO dbo.Orders (id, customerid, itemid, quantity) VALUES
        (1, 1, 3, 2), (2, 2, 1, 12), (3, 3, 2, 5), (4, 1, 6, 40),
        (5, 4, 3, 1), (6, 5, 4, 9), (7, 6, 6, 100), (8, 2, 5, 1),
        (9, 5, 4, 6), (10, 1, 2, 3), (11, 3, 1, 24), (12, 6, 3, 1);
END
GO

IF NOT EXISTS (SELECT 1 FROM sys.tables WHERE name = 'Customers' AND is_tracked_by_cdc = 1)
    EXEC sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = 'Customers', @role_name = NULL, @supports_net_changes = 0;
GO

IF NOT EXISTS (SELECT 1 FROM sys.tables WHERE name = 'Orders' AND is_tracked_by_cdc = 1)
    EXEC sys.sp_cdc_enable_table @source_schema = 'dbo', @source_name = 'Orders', @role_name = NULL, @supports_net_changes = 0;
GO
