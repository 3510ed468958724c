select product, units from orders where region = :region order by product
